#pragma once

namespace ringfuse::kernels {

/// Each header of kernels ends in a list of them, and kernel.hpp joins the lists.
template <class... Kernels>
struct List {
  template <template <class...> class Holder>
  using As = Holder<Kernels...>;
};

template <class... First, class... Second>
List<First..., Second...> operator+(List<First...> first, List<Second...> second);

}  // namespace ringfuse::kernels
