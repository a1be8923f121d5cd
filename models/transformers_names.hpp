#pragma once

#include <string>

// Our ResNets have torchvision's names, and transformers has others: its "resnet.encoder.stages.0.layers.1.layer.2.
// convolution" is "layer1.1.conv3".

namespace ringfuse::models {

/// The name that ResNetForImageClassification gives one of our ResNet's tensors.
std::string to_transformers_resnet_name(const std::string& ours);

/// Our name for a tensor of ResNetForImageClassification or ResNetModel. Any other name is returned unchanged.
std::string from_transformers_resnet_name(const std::string& theirs);

}  // namespace ringfuse::models
