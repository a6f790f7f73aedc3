param([string]$_installdir)
& "$_installdir/moonherd/files/facts.ps1"
