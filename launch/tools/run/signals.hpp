#pragma once

#include <initializer_list>

// Counts signals, for a loop that polls.

namespace ringfuse::launch::supervisor {

/// From now on these signals only interrupt a wait. One that is ignored, as under nohup, stays so.
void count_signals(std::initializer_list<int> numbers);

int times_received(int number);

/// The first of TERM, INT, HUP and QUIT that has been received, or 0.
int terminating_signal();

/// Whether one of those or USR1 has been received. The ranks are then not started again.
bool is_asked_to_stop();

/// Sleeps, but not past a signal.
void pause_for(double seconds);

}  // namespace ringfuse::launch::supervisor
