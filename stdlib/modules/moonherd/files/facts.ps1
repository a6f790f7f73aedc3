# Prints a host's facts as JSON, in the shape that facts.sh gives. Nothing here fails the rest.
function Get-Fact([scriptblock]$Ask) { try { & $Ask } catch { } }

$kernel = if ($IsLinux) { 'Linux' } elseif ($IsMacOS) { 'Darwin' } else { 'windows' }
$windows = $kernel -eq 'windows'
$version = [Environment]::OSVersion.Version
$system = if ($windows) { Get-Fact { Get-CimInstance Win32_OperatingSystem -ErrorAction Stop } }

# Windows is known by its product's number, such as 2022, 2012 R2 or 11.
$release = @{ full = "$version"; major = "$($version.Major)"; minor = "$($version.Minor)" }
if ("$($system.Caption)" -match '\d+(\.\d)?( R2)?') { $release = @{ full = $Matches[0]; major = $Matches[0] } }

$architecture = Get-Fact { "$([Runtime.InteropServices.RuntimeInformation]::OSArchitecture)" }
$architectures = @{ X64 = 'x86_64'; AMD64 = 'x86_64'; Arm64 = 'aarch64'; X86 = 'i686' }
if (-not $architecture) { $architecture = "$env:PROCESSOR_ARCHITECTURE" }
if ($architectures[$architecture]) { $architecture = $architectures[$architecture] }

$memory = if ($system) { $system.TotalVisibleMemorySize * 1KB } else { Get-Fact { [GC]::GetGCMemoryInfo().TotalAvailableMemoryBytes } }

$disks = foreach ($drive in Get-Fact { [IO.DriveInfo]::GetDrives() }) {
  Get-Fact {
    if ($drive.DriveType -eq 'Fixed' -and $drive.TotalSize) {
      @{ device = $drive.Name; mount = $drive.Name; size = $drive.TotalSize; available = $drive.AvailableFreeSpace }
    }
  }
}

$addresses = foreach ($interface in Get-Fact { [Net.NetworkInformation.NetworkInterface]::GetAllNetworkInterfaces() }) {
  foreach ($unicast in $interface.GetIPProperties().UnicastAddresses) {
    $address = $unicast.Address
    if (-not ([Net.IPAddress]::IsLoopback($address) -or $address.IsIPv6LinkLocal)) { "$address" }
  }
}

ConvertTo-Json -Compress -Depth 4 -InputObject @{
  os             = @{ name = $kernel; family = $kernel; release = $release; distro = @{} }
  kernel         = $kernel
  kernel_release = "$version"
  architecture   = $architecture
  hostname       = [Net.Dns]::GetHostName()
  cpus           = [Environment]::ProcessorCount
  memory         = [long]$memory
  disks          = @($disks)
  addresses      = @($addresses)
}
