# Ends another job's process, with its children, and removes its directory.

$job = $Moonherd.data
$process = try { [Diagnostics.Process]::GetProcessById($job.pid) } catch { }
if ($process) {
  if ($PSVersionTable.PSVersion.Major -ge 7) { $process.Kill($true) } else { $null = taskkill.exe /T /F /PID $job.pid }
  $null = $process.WaitForExit(5000)
}
if ($job.directory -and [IO.Directory]::Exists($job.directory)) { [IO.Directory]::Delete($job.directory, $true) }
