type: string_check
input: "{{sample.output_text}}"
operation: ilike
reference: "{{item.ground_truth}}"
