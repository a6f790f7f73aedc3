# Writes a script's or a task's files to a private directory, runs it, and removes the directory.

# A script sees its callers' variables, unless they are private.
$private:job = $private:directory = $private:parent = $private:file = $private:path = $private:name = $null
$private:puppet = $private:script = $private:named = $private:positional = $null
$job = $Moonherd.data
$directory = Resolve-MoonherdPath $job.directory
try {
  $parent = [IO.Path]::GetDirectoryName($directory)
  if (-not [IO.Directory]::Exists($parent)) { throw "there is no directory $parent" }
  $null = [IO.Directory]::CreateDirectory($directory)
} catch { Stop-MoonherdJob $_ 'TMPDIR_ERROR' }
try {
  try {
    Protect-MoonherdItem $directory
    foreach ($file in $job.files) {
      $path = [IO.Path]::Combine($directory, $file.path)
      $null = [IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($path))
      [IO.File]::WriteAllBytes($path, $file.content)
    }
  } catch { Stop-MoonherdJob $_ 'WRITE_ERROR' }
  $env:PSModulePath += [IO.Path]::PathSeparator + $directory
  if ($job.task -and -not $MoonherdUnix) {
    $puppet = "$env:ProgramFiles\Puppet Labs\Puppet"
    $env:PATH += ";$puppet\bin;$puppet\puppet\bin"
  }
  if ($job.program) { return Invoke-MoonherdProgram $job.program $job.line }
  try {
    $script = $ExecutionContext.InvokeCommand.GetCommand([IO.Path]::Combine($directory, $job.executable), 'ExternalScript')
    $named = $job.named
    $positional = $job.arguments
    if ($job.task -and $script.Parameters) {
      foreach ($name in @($named.get_Keys())) { if (-not $script.Parameters.ContainsKey($name)) { $named.Remove($name) } }
    }
    if ($job.piped) {
      Read-MoonherdLines | & $script @named @positional
      if (-not $?) { $Host.SetShouldExit($(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 })) }
    } else {
      & $script @named @positional
      if (-not $?) { $Host.SetShouldExit($(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 })) }
    }
  } catch { Stop-MoonherdJob (Format-MoonherdError $_) }
} finally {
  if ($job.cleanup) {
    Set-Location -LiteralPath $parent
    [Environment]::CurrentDirectory = $parent
    try { [IO.Directory]::Delete($directory, $true) }
    catch { Remove-Item -LiteralPath $directory -Recurse -Force -ErrorAction SilentlyContinue }
  }
}
