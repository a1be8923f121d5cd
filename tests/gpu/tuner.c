// What marks a library as a tuner plugin for NCCL.

const int ncclTunerPlugin_v4 = 0;  // NOLINT(readability-identifier-naming): NCCL's name.
