target_sources(core PRIVATE known.c mask.c module.c)
