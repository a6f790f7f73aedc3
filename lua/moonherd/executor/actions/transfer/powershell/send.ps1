# Takes in a file or a tree, in a directory beside the destination, and then moves it into place.
# A tree's files are cut out of its archive by offset.

$in = $MoonherdIn.BaseStream
$short = 'only part of it arrived'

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
  $new = [IO.Path]::Combine($stage, 'new')
  $mode = $job.mode
  if ($MoonherdUnix -and $null -eq $mode -and [IO.File]::Exists($destination)) { $mode = [IO.File]::GetUnixFileMode($destination) }
  if ($job.entries) { Receive-Tree } else { Receive-File $new $job.size $mode }
  Merge-Item $new $destination $false
  Merge-Item $new $destination $true
} finally { [IO.Directory]::Delete($stage, $true) }
