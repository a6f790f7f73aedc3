---Puts a file or a tree on a PowerShell target, in one job. It is made in a directory beside the
---destination, so nobody sees it half made. A tree's files are cut out of its archive by offset.
local jobs = require("moonherd.executor.job")
local script = require("moonherd.executor.actions.transfer.powershell.script")
local system = require("moonherd.core.system")
local transfer = require("moonherd.executor.actions.transfer")

local SEND = script.guarded([[
$in, $short = $MoonherdIn.BaseStream, 'only part of it arrived'
function Receive-File($Path, $Size, $Mode) {
  [IO.File]::Open($Path, 'CreateNew').Dispose()
  if ($job.secret -or ($MoonherdUnix -and $null -ne $Mode)) { Protect-MoonherdItem $Path }
  $file = [IO.File]::OpenWrite($Path)
  try { Copy-Bytes $in $file $Size $short } finally { $file.Dispose() }
  if ($MoonherdUnix -and $null -ne $Mode) { [IO.File]::SetUnixFileMode($Path, $Mode) }
}
function Receive-Tree {
  [long]$position = 0
  foreach ($entry in $job.entries) {
    if (-not $MoonherdUnix -and $entry.name -match '[\\:]') { throw "Windows cannot name a file $($entry.name)" }
    $path = [IO.Path]::Combine($stage, $entry.name)
    if ($entry.type -eq 'directory') {
      $null = [IO.Directory]::CreateDirectory($path)
      if ($MoonherdUnix) { [IO.File]::SetUnixFileMode($path, $entry.mode -bor 448) }
    } elseif ($entry.type -eq 'link') {
      $null = New-Item -ItemType SymbolicLink -Path $path -Value $entry.link
    } else {
      Copy-Bytes $in ([IO.Stream]::Null) ($entry.offset - $position) $short
      Receive-File $path $entry.size $entry.mode
      $position = [long]$entry.offset + $entry.size
    }
  }
  Copy-Bytes $in ([IO.Stream]::Null) ($job.size - $position) $short
}
# Whatever could stop a merge is looked for first, in a pass that moves nothing.
function Merge-Item($New, $Old, $Move) {
  $tree = [IO.Directory]::Exists($New) -and -not (Test-Link ([IO.DirectoryInfo]$New))
  if ([IO.Directory]::Exists($Old)) {
    if (-not $tree) { throw "the directory $Old is in the way of a file" }
    if ($Old -ne $destination -and (Test-Link ([IO.DirectoryInfo]$Old))) { throw "the link $Old is in the way of a directory" }
    foreach ($item in [IO.Directory]::GetFileSystemEntries($New)) {
      Merge-Item $item ([IO.Path]::Combine($Old, [IO.Path]::GetFileName($item))) $Move
    }
  } elseif ([IO.File]::Exists($Old)) {
    if ($tree) { throw "$Old is in the way of a directory" }
    if ($Move) { [IO.File]::Replace($New, $Old, [NullString]::Value) }
  } elseif ($Move -and [IO.Directory]::Exists($New)) {
    [IO.Directory]::Move($New, $Old)
  } elseif ($Move) {
    [IO.File]::Move($New, $Old)
  }
}

$destination = Resolve-MoonherdPath $job.destination
if ($job.name -and [IO.Directory]::Exists($destination)) {
  $parent = $destination
  $destination = Resolve-MoonherdPath ([IO.Path]::Combine($parent, $job.name))
} else {
  if ($job.entries) { $destination = $destination.TrimEnd('/', '\') }
  $parent = [IO.Path]::GetDirectoryName($destination)
}
if (-not [IO.Directory]::Exists($parent)) { throw "there is no directory $parent, or it cannot be reached" }
$stage = [IO.Directory]::CreateDirectory([IO.Path]::Combine($parent, $job.stage)).FullName
try {
  $new, $mode = [IO.Path]::Combine($stage, 'new'), $job.mode
  if ($MoonherdUnix -and $null -eq $mode -and [IO.File]::Exists($destination)) { $mode = [IO.File]::GetUnixFileMode($destination) }
  if ($job.entries) { Receive-Tree } else { Receive-File $new $job.size $mode }
  Merge-Item $new $destination $false
  Merge-Item $new $destination $true
} finally { [IO.Directory]::Delete($stage, $true) }
]])

---@async
---@param shell moonherd.PowerShell
---@param delivery moonherd.Delivery
---@param job moonherd.Job
return function(shell, delivery, job)
  if transfer.ownership(delivery) ~= "" then
    error(transfer.failure("owner and group cannot be set on a PowerShell target", "WRITE_ERROR"))
  end
  local payload = delivery.payload
  local data = {
    destination = delivery.destination,
    name = delivery.name,
    secret = delivery.secret,
    stage = ".moonherd-" .. system.token(),
    size = payload.size,
    mode = payload.mode,
    entries = payload.entries,
  }
  local outcome = shell:submit(
    { script = SEND, data = data, obedient = true },
    jobs.plain(job, { stdin = payload.input, on_progress = job.on_progress })
  )
  script.check(outcome, outcome.output and outcome.output:merged() or "", "WRITE_ERROR")
end
