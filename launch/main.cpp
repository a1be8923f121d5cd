#include <ringfuse/launch/command.hpp>

int main(int argc, char** argv) { return ringfuse::launch::run_command("ringfuse", {}, {argv + 1, argv + argc}); }
