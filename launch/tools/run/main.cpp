#include <ringfuse/launch/tools/run/run.hpp>

int main(int argc, char** argv) { return ringfuse::launch::run_and_restart({}, {argv + 1, argv + argc}); }
