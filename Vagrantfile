# `vagrant up` starts the machines of the example below, then deploys and proves its pool.
# It needs kiso-htcondor in the active Python environment: `pip install .`
require "fileutils"
require "json"
require "vagrant/util/env"

example = File.join(__dir__, "examples/distributed/experiment.yml")

state = Vagrant::Util::Env.with_original_env do
  IO.popen(["python3", "-m", "kiso_htcondor.sites.vagrant", example], &:read).chomp
end
abort "Cannot read #{example}. Is kiso-htcondor installed? `pip install .` does that." if state.empty?

# Vagrant and kiso-htcondor keep one record of the machines, so either can manage them.
shared = File.join(state, ".vagrant/machines")
link = File.join(__dir__, ".vagrant/machines")
FileUtils.mkdir_p([shared, File.dirname(link)])
File.delete(link) if File.symlink?(link)
abort "#{link} belongs to another Vagrantfile. Move it away." if File.exist?(link)
File.symlink(shared, link)

load File.join(state, "Vagrantfile")

waiting = JSON.parse(File.read(File.join(state, "machines.json")))["machines"].map { |m| m["name"] }
Vagrant.configure(2) do |config|
  config.trigger.after :up do |trigger|
    trigger.ruby { |_, machine| waiting.delete(machine.name.to_s) }
  end
end

# By then every machine has booted, and Vagrant has let go of them all.
at_exit do
  if waiting.empty? && $!.is_a?(SystemExit) && $!.success?
    Vagrant::Util::Env.with_original_env { exec("kiso-htcondor", "up", example) }
  end
end
