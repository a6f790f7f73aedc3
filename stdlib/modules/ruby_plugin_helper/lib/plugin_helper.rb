# frozen_string_literal: true

# For inventory plugins in Ruby. A mapping is a target whose texts are dotted paths into a record.
module RubyPluginHelper
  # The distinct paths of a mapping, each as a list of its steps.
  def required_data(mapping)
    case mapping
    when Hash then required_data(mapping.values)
    when Array then mapping.flat_map { |part| required_data(part) }.uniq
    when String then [mapping.split('.')]
    else []
    end
  end

  # The mapping, with what the record has at each path.
  def apply_mapping(mapping, record, accept_nil = false)
    case mapping
    when Hash then mapping.transform_values { |part| apply_mapping(part, record, accept_nil) }
    when Array then mapping.map { |part| apply_mapping(part, record, accept_nil) }
    when String
      found = record.dig(*mapping.split('.').map { |step| step.match?(/\A-?\d+\z/) ? step.to_i : step })
      raise "The record has nothing at #{mapping}" if found.nil? && !accept_nil

      found
    else raise "target_mapping holds paths, and #{mapping.inspect} is not one"
    end
  end
end
