// An empty tuner plugin: NCCL recognises one by this symbol.

const int ncclTunerPlugin_v4 = 0;  // NOLINT(readability-identifier-naming): NCCL's name.
