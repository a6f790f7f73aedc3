target_sources(core PRIVATE fields.c known.c mask.c module.c)
