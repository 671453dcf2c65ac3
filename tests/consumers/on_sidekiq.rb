# As job.py.
ENV["REDIS_URL"] = ENV.fetch("BROKER")
require "sidekiq"

class Work
  include Sidekiq::Worker
  sidekiq_retry_in { 1 }

  def perform(number)
    records = Redis.new(url: ENV.fetch("RECORDS"))
    is_first = records.hincrby("starts", number, 1) == 1
    records.blpop("gate:#{number}", timeout: 0) if is_first && (number % 10).zero? && number.positive?
    raise "this job fails once" if is_first && number % 5 == 3

    records.hincrby("done", number, 1)
  end
end

if ARGV[0] == "produce"
  30.times { |number| Work.perform_async(number) }
elsif !defined?(Sidekiq::CLI)
  exec "sidekiq", "--concurrency", "1", "--require", File.expand_path(__FILE__)
else
  Sidekiq.options[:poll_interval_average] = 1
end
