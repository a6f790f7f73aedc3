pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson>=2.14)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)

target_sources(core PRIVATE data.c json.c json_encode.c yaml.c yaml_scan.c yaml_scalar.c
                            yaml_encode.c)
target_link_libraries(core PRIVATE PkgConfig::JANSSON PkgConfig::YAML m)
