"""The modules of `horovod.common` that programs import."""
