target_sources(support PRIVATE spool.c)
target_sources(core PRIVATE long_text.c value.c)
