#pragma once

#include <string>
#include <vector>

#include <ringfuse/launch/tools/doctor/diagnosis.hpp>

// What the doctor prints, without and with --json.

namespace ringfuse::launch {

std::string format_doctor_text(const DoctorResults& results, const std::vector<Finding>& findings);
std::string format_doctor_json(const DoctorResults& results, const std::vector<Finding>& findings);

}  // namespace ringfuse::launch
