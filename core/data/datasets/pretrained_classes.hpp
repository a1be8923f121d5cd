#pragma once

#include <ringfuse/core/data/datasets/classes.hpp>

namespace ringfuse::data {

/// For class names that come from a published model's id2label, which data sets seldom spell alike. Turns the labels
/// into the model's class numbers, ready for `resolve_classes`; any other classes are left alone. ImageNet's classes
/// may also be named by one of their synonyms or, if all are there, by their WordNet ids. Throws InputError.
void match_pretrained_classes(StoredSplits& stored, Classes& classes, bool is_for_training);

}  // namespace ringfuse::data
