"""What a run is made from on the laptop: its folder, its submit file or DAG, its variables."""
