add_executable(measure EXCLUDE_FROM_ALL measure.c)
target_link_libraries(measure PRIVATE warnings)
