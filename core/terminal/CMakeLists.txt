target_sources(core PRIVATE device.c signals.c text.c writer.c)
