# Reads one job from stdin and runs it. All the .ps1 files are for Windows PowerShell 5.1 and later.
#
# The command line is fixed, and all else comes on stdin: this prelude, then the job as wire.lua
# encodes it, then the job's own input, which nothing here reads ahead into. The controller replaces
# the TAG of each mark.

$ProgressPreference = 'SilentlyContinue'
$env:PSExecutionPolicyPreference = 'Bypass'
if ($PSStyle) { $PSStyle.OutputRendering = 'PlainText' }
$MoonherdText = [Text.UTF8Encoding]::new($false)
$MoonherdUnix = $IsLinux -or $IsMacOS
# 5.1 pipes ASCII to programs, and on code page 65001 it sends a BOM first, which breaks Start-Job.
$global:OutputEncoding = $MoonherdText
try { [Console]::OutputEncoding = $MoonherdText; [Console]::InputEncoding = $MoonherdText } catch { }
[Console]::SetIn([IO.StreamReader]::new($MoonherdIn.BaseStream, $MoonherdText))

function Read-MoonherdValue {
  switch ([string][char]$MoonherdIn.ReadByte()) {
    s { return $MoonherdText.GetString($MoonherdIn.ReadBytes($MoonherdIn.ReadInt32())) }
    b { return , $MoonherdIn.ReadBytes($MoonherdIn.ReadInt32()) }
    i { return $MoonherdIn.ReadInt32() }
    l { return $MoonherdIn.ReadInt64() }
    d { return $MoonherdIn.ReadDouble() }
    t { return $true }
    f { return $false }
    n { return $null }
    a {
      $list = [object[]]::new($MoonherdIn.ReadInt32())
      for ($i = 0; $i -lt $list.Length; $i++) { $list[$i] = Read-MoonherdValue }
      return , $list
    }
    h {
      $map = @{}
      for ($i = $MoonherdIn.ReadInt32(); $i -gt 0; $i--) {
        $key = Read-MoonherdValue
        $map[$key] = Read-MoonherdValue
      }
      return $map
    }
  }
}

function Read-MoonherdLines { while ($null -ne ($line = [Console]::In.ReadLine())) { $line } }

function Stop-MoonherdJob($Cause, $Mark, $Code = 1) {
  if ($Cause -is [Management.Automation.ErrorRecord]) { $Cause = $Cause.Exception.GetBaseException().Message }
  [Console]::Error.WriteLine($Cause)
  if ($Mark) { [Console]::Error.Write("@TAG$Mark@") }
  exit $Code
}

function Format-MoonherdError($Record) { "$Record$([Environment]::NewLine)$($Record.InvocationInfo.PositionMessage)" }

# Nothing may follow `begin`, `process` and `end`, so there the last statement goes into the last of them.
function New-MoonherdBlock($Script, $Last) {
  $block = [scriptblock]::Create($Script)
  if (-not $Last) { return $block }
  $final = @(@($block.Ast.EndBlock, $block.Ast.ProcessBlock, $block.Ast.BeginBlock) -ne $null)[0]
  $at = if ($final -and -not $final.Unnamed) { $final.Extent.EndOffset - 1 } else { $Script.Length }
  [scriptblock]::Create($Script.Insert($at, $Last))
}

# .NET has a working directory of its own, and knows no "~".
function Resolve-MoonherdPath($Path) {
  [IO.Path]::GetFullPath([IO.Path]::Combine([Environment]::CurrentDirectory, $Path))
}

function Protect-MoonherdItem($Path) {
  $directory = [IO.Directory]::Exists($Path)
  if ($MoonherdUnix) { return [IO.File]::SetUnixFileMode($Path, $(if ($directory) { 448 } else { 384 })) }
  $rights = if ($directory) { '(OI)(CI)F' } else { 'F' }
  $me = [Security.Principal.WindowsIdentity]::GetCurrent().User.Value
  $said = icacls.exe $Path /inheritance:r /grant:r "*${me}:$rights" "*S-1-5-18:$rights" "*S-1-5-32-544:$rights"
  if ($LASTEXITCODE) { throw "$said" }
  $global:LASTEXITCODE = $null
}

# The program has our own stdin, stdout and stderr, so no byte of them is taken for text.
function Invoke-MoonherdProgram($Name, $Line) {
  $path = Resolve-MoonherdPath $Name
  if ($Name -notmatch '[/\\]' -or -not [IO.File]::Exists($path)) {
    $found = $ExecutionContext.InvokeCommand.GetCommand($Name, 'Application')
    if (-not $found) { Stop-MoonherdJob "${Name}: not found" -Code 127 }
    $path = $found.Path
  }
  if ($path -match '\.(bat|cmd)$|[/\\]cmd\.exe$' -and $Line -match '[%!&|<>^\r\n]|\\"') {
    Stop-MoonherdJob "cmd.exe would take part of the arguments of $Name for code" 'EXEC_ERROR'
  }
  $start = [Diagnostics.ProcessStartInfo]::new($path, $Line)
  $start.UseShellExecute = $false
  try { $process = [Diagnostics.Process]::Start($start) } catch { Stop-MoonherdJob $_ -Code 126 }
  $process.WaitForExit()
  $Host.SetShouldExit($process.ExitCode)
}

[Console]::Error.Write('@TAG^@')
[Console]::Out.Write("@TAG^@$PID $([IO.Path]::GetTempPath())@TAGready@")
try {
  $Moonherd = Read-MoonherdValue
  $null = $MoonherdIn.ReadByte()
} catch { exit 1 }

if ($Moonherd.cwd) {
  try {
    [Environment]::CurrentDirectory = Resolve-MoonherdPath $Moonherd.cwd
    Set-Location -LiteralPath ([Environment]::CurrentDirectory) -ErrorAction Stop
  } catch { Stop-MoonherdJob $_ 'CWD_ERROR' }
}
foreach ($MoonherdPair in $Moonherd.env) { [Environment]::SetEnvironmentVariable($MoonherdPair[0], $MoonherdPair[1]) }
try { $MoonherdBlock = New-MoonherdBlock $Moonherd.script $Moonherd.last } catch { Stop-MoonherdJob $_ }

# `exit` and `throw` drop a table that is still being laid out, unless we end its formatter. Only
# before a command named Out-Default does a program keep our stdout, and so its exact bytes.
$MoonherdOut = { Microsoft.PowerShell.Core\Out-Default }.GetSteppablePipeline()
function Out-Default { process { $MoonherdOut.Process($_) } }
$MoonherdOut.Begin($true)

# Directly inside `try`, an error that should end one statement would end them all. So the job has a
# pipeline of its own, where `exit` only sets $LASTEXITCODE.
$MoonherdJob = [powershell]::Create('CurrentRunspace').AddScript({
  if ($Moonherd.piped) { Read-MoonherdLines | & $MoonherdBlock } else { & $MoonherdBlock }
  $Moonherd.ended = $true
}).AddCommand('Out-Default')
$MoonherdJob.Commands.Commands[0].MergeMyResults('Error', 'Output')
try { $MoonherdJob.Invoke() } catch {
  $record = if ($_.Exception.InnerException.ErrorRecord) { $_.Exception.InnerException.ErrorRecord } else { $_ }
  Stop-MoonherdJob (Format-MoonherdError $record)
} finally { $MoonherdOut.End() }
if (-not $Moonherd.ended) { exit $LASTEXITCODE }
