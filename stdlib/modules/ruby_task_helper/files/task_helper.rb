# frozen_string_literal: true

require 'json'

# For tasks in Ruby: subclass it, define task(**params), and call run on the class.
class TaskHelper
  # Fails the task with this error.
  class Error < RuntimeError
    attr_reader :kind, :details

    def initialize(msg, kind, details = nil)
      super(msg)
      @kind = kind
      @details = details || {}
    end

    def to_h
      { 'kind' => kind, 'msg' => message, 'details' => details }
    end
  end

  def self.run
    instance = new
    value = instance.task(**JSON.parse($stdin.read, symbolize_names: true))
    print(value.is_a?(Hash) ? value.to_json : value)
  rescue StandardError => e
    details = { 'backtrace' => e.backtrace, 'debug' => instance&.debug_statements }.compact
    failure = e.is_a?(Error) ? e : Error.new(e.message, e.class.name, details)
    print({ '_error' => failure.to_h }.to_json)
    exit 1
  end

  attr_reader :debug_statements

  # Keeps a note for the details of an unexpected error.
  def debug(statement)
    (@debug_statements ||= []) << statement
  end

  def task(**)
    raise Error.new('The task must define the method task', 'tasklib/not-implemented')
  end
end
