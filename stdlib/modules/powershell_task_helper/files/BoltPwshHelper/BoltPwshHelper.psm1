# The functions that tasks written for Bolt's PowerShell helper call.

# Prints a task's result that is an error.
function Write-BoltError {
  [CmdletBinding()]
  param([string]$Message, [string]$Kind = 'puppetlabs.task/task-error', [Exception]$Exception)
  $cause = "$($Exception.Message)"
  $details = @{ detailedInfo = $cause; exitcode = 1 }
  $failure = @{ msg = $(if ($Message) { $Message } else { $cause }); kind = $Kind; details = $details }
  ConvertTo-Json -Compress -Depth 3 -InputObject @{ _error = $failure }
}

# Gives text as it must stand between the quotes of a JSON string.
function ConvertTo-JsonString($Content) {
  $quoted = ConvertTo-Json -InputObject "$Content"
  $quoted.Substring(1, $quoted.Length - 2)
}
