target_sources(core PRIVATE bridge.c)
