local library = require("moonherd.stdlib.support.library")

---The shell functions of all package managers. The target chooses among them.
return library("package", "package/apt", "package/dnf", "package/apk", "package/pkg")
