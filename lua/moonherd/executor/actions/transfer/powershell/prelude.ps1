# Begins each transfer's script.

$ErrorActionPreference = 'Stop'
$job = $Moonherd.data
$buffer = [byte[]]::new(262144)

function Copy-Bytes($From, $To, [long]$Count, $IfShort) {
  while ($Count -gt 0) {
    $read = $From.Read($buffer, 0, [Math]::Min($Count, [long]$buffer.Length))
    if ($read -eq 0) { throw $IfShort }
    $To.Write($buffer, 0, $read)
    $Count -= $read
  }
}

function Test-Link($Item) { [bool]($Item.Attributes -band [IO.FileAttributes]::ReparsePoint) }
