# Prints a header, and then a file's content or a tree's archive. The archive is in cpio's portable
# format, whose headers are only octal text.

$out = [IO.BufferedStream]::new([Console]::OpenStandardOutput(), 65536)

function Send-Text($Text) {
  $bytes = $MoonherdText.GetBytes($Text)
  $out.Write($bytes, 0, $bytes.Length)
}

function Format-Octal([long]$Number, $Width) { [Convert]::ToString($Number, 8).PadLeft($Width, '0') }

function Get-Mode($Item, $OnWindows) { if ($MoonherdUnix) { [int]$Item.UnixFileMode } else { $OnWindows } }

function Send-Header($Name, $Mode, [long]$Size) {
  if ($Size -ge 8GB) { throw "$Name has 8 GiB or more, so download it by itself" }
  $length = Format-Octal ($MoonherdText.GetByteCount($Name) + 1) 6
  Send-Text "070707$('0' * 12)$(Format-Octal $Mode 6)$('0' * 17)1$('0' * 17)$length$(Format-Octal $Size 11)$Name`0"
}

# A log that is open for writing can still be read.
function Send-File($Item, $Announce) {
  $file = [IO.File]::Open($Item.FullName, 'Open', 'Read', 'ReadWrite, Delete')
  try {
    $size = $file.Length
    & $Announce (Get-Mode $Item 420) $size
    Copy-Bytes $file $out $size "$($Item.FullName) became shorter while it was read"
  } finally { $file.Dispose() }
}

function Send-Tree($Directory, $Name) {
  Send-Header $Name (16384 + (Get-Mode $Directory 493)) 0
  foreach ($item in $Directory.GetFileSystemInfos()) {
    $inner = "$Name/$($item.Name)"
    if ((Test-Link $item) -and $item.Target) {
      $link = @($item.Target)[0]
      Send-Header $inner (40960 + 511) $MoonherdText.GetByteCount($link)
      Send-Text $link
    } elseif ($item -is [IO.DirectoryInfo]) {
      Send-Tree $item $inner
    } else {
      Send-File $item { param($Mode, $Size) Send-Header $inner (32768 + $Mode) $Size }
    }
  }
}

$source = Resolve-MoonherdPath $job.source
if ([IO.File]::Exists($source)) {
  Send-File ([IO.FileInfo]$source) { param($Mode, $Size) Send-Text "file $(Format-Octal $Mode 3) $Size`n" }
} elseif (-not [IO.Directory]::Exists($source)) {
  throw 'No such file or directory'
} elseif ($job.files_only) {
  throw 'it is a directory'
} else {
  Send-Text "tree 0 0`n"
  Send-Tree ([IO.DirectoryInfo]$source) '.'
  Send-Header 'TRAILER!!!' 0 0
}
$out.Flush()
