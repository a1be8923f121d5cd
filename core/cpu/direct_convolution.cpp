#include <algorithm>
#include <vector>

#include <ringfuse/core/cpu/direct_convolution.hpp>
#include <ringfuse/core/cpu/pack.hpp>
#include <ringfuse/core/cpu/rows.hpp>
#include <ringfuse/core/cpu/sums.hpp>

// In a padded, channels-last image, a row of the window is one run of memory, and the next place's run starts one pixel
// later. So the image is the left factor of a product as it lies, with a segment for each row of the window.

namespace ringfuse::cpu {
namespace {

using kernels::Convolution;
using kernels::WindowAxis;

constexpr std::int64_t filters_in_panel = panel_width(Simd::avx2);

/// A job is a band of output rows in one plane of one image. This holds the input that it reads, padded and in fp32.
class PaddedBand {
 public:
  static std::int64_t max_rows(const kernels::WindowGeometry& images) {
    constexpr std::int64_t values_in_cache = 32768;
    const std::int64_t row = images.depth.size * (images.width.places + images.width.size - 1) * images.channels;
    const std::int64_t bands = divide_up(images.height.places, std::max<std::int64_t>(values_in_cache / row, 4));
    return divide_up(images.height.places, bands);
  }
  static std::int64_t count(const kernels::WindowGeometry& images) {
    return images.batch * images.depth.places * divide_up(images.height.places, max_rows(images));
  }

  PaddedBand(Simd simd, const kernels::WindowGeometry& images, Operand input)
      : simd_(simd),
        images_(images),
        input_(input),
        max_rows_(max_rows(images)),
        values_(images.depth.size * plane_size()) {
    for (std::int64_t plane = 0; plane < images.depth.size; ++plane) {
      for (std::int64_t row = 0; row < images.height.size; ++row)
        window_rows_.push_back(plane * plane_size() + row * row_size());
    }
  }

  void load(std::int64_t job) {
    const auto& [batch, channels, depth, height, width] = images_;
    const std::int64_t bands = divide_up(height.places, max_rows_);
    const std::int64_t top = job % bands * max_rows_;
    const std::int64_t place = job / bands % depth.places;
    const std::int64_t image = job / bands / depth.places;
    rows_ = std::min(max_rows_, height.places - top);
    first_output_ = (job / bands * height.places + top) * width.places;
    for (std::int64_t plane = 0; plane < depth.size; ++plane) {
      for (std::int64_t row = 0; row < rows_ + height.size - 1; ++row) {
        const std::int64_t z = place + plane - depth.padding;
        const std::int64_t y = top + row - height.padding;
        float* to = values_.data() + plane * plane_size() + row * row_size() + width.padding * channels;
        if (z < 0 || z >= depth.length || y < 0 || y >= height.length) {
          std::fill_n(to, width.length * channels, 0.0F);
        } else {
          const std::int64_t first = ((image * depth.length + z) * height.length + y) * width.length;
          widen(simd_, input_ + first * channels, to, width.length * channels);
        }
      }
    }
  }

  const float* data() { return values_.data(); }
  std::int64_t rows() const { return rows_; }
  std::int64_t first_output() const { return first_output_; }  ///< Counts the pixels of the whole batch.
  std::int64_t padded_width() const { return images_.width.places + images_.width.size - 1; }
  std::int64_t row_size() const { return padded_width() * images_.channels; }

  /// Where each row of the first place's window starts.
  const std::vector<std::int64_t>& window_rows() const { return window_rows_; }

 private:
  std::int64_t plane_size() const { return (max_rows_ + images_.height.size - 1) * row_size(); }

  Simd simd_;
  kernels::WindowGeometry images_;
  Operand input_;
  std::int64_t max_rows_;
  Floats values_;
  std::vector<std::int64_t> window_rows_;
  std::int64_t rows_ = 0;
  std::int64_t first_output_ = 0;
};

/// Writes the weights of `as_forward` as [panels, taps, channels, filters_in_panel].
void pack_filters(const Team& team, const Convolution& conv, float* panels) {
  const std::int64_t taps = conv.images.taps();
  const std::int64_t channels = conv.images.channels;
  const std::int64_t depth = taps * channels;
  const bool is_forward = conv.pass == Convolution::Pass::forward;
  team.parallel_for(conv.filters / filters_in_panel, filters_in_panel * depth, [&](Range groups) {
    std::vector<float> buffer(conv.weight.type == DType::fp32 ? 0 : filters_in_panel * depth);
    for (std::int64_t first = groups.begin * filters_in_panel; first < groups.end() * filters_in_panel;
         first += filters_in_panel) {
      const float* from = read_floats(team.simd, conv.weight + first * depth, buffer.data(), filters_in_panel * depth);
      if (is_forward) {
        transpose_floats(team.simd, from, depth, panels + first * depth, filters_in_panel, filters_in_panel, depth);
        continue;
      }
      for (std::int64_t line = 0; line < filters_in_panel * taps; ++line) {
        const std::int64_t row = (taps - 1 - line % taps) * conv.filters + first + line / taps;
        for (std::int64_t channel = 0; channel < channels; channel += filters_in_panel) {
          std::copy_n(from + line * channels + channel, filters_in_panel,
                      panels + channel * taps * conv.filters + row * filters_in_panel);
        }
      }
    }
  });
}

void convolve_bands(const Team& team, const Convolution& given) {
  Floats panels(given.weight_size());
  pack_filters(team, given, panels.data());
  const Convolution conv = given.as_forward();
  const std::int64_t filters = conv.filters;
  const std::int64_t width = conv.images.width.places;
  const std::int64_t depth = conv.images.taps() * conv.images.channels;
  std::vector<float> bias(filters);
  if (conv.bias) widen(team.simd, conv.bias, bias.data(), filters);
  const std::int64_t max_rows = PaddedBand::max_rows(conv.images);
  team.parallel_for(PaddedBand::count(conv.images), max_rows * width * depth, [&](Range jobs) {
    PaddedBand band(team.simd, conv.images, conv.input);
    const std::int64_t sums_in_row = band.padded_width() * filters;
    Floats sums(max_rows * sums_in_row);
    for (std::int64_t job = jobs.begin; job < jobs.end(); ++job) {
      band.load(job);
      // Short, odd rows fit the kernel badly. They are taken as one, with the places in the padding between them.
      const std::int64_t at_once = width % 2 == 0 && width > 2 ? 1 : band.rows();
      for (std::int64_t first = 0; first < filters; first += filters_in_panel) {
        for (std::int64_t row = 0; row < band.rows(); row += at_once) {
          multiply(team.simd, {.rows = (at_once - 1) * band.padded_width() + width,
                               .columns = filters_in_panel,
                               .depth = conv.images.width.size * conv.images.channels,
                               .a = {band.data() + row * band.row_size(), conv.images.channels},
                               .b = panels.data() + first * depth,
                               .out = sums.data() + row * sums_in_row + first,
                               .out_stride = filters,
                               .segments = band.window_rows()});
        }
      }
      for (std::int64_t row = 0; row < band.rows(); ++row) {
        float* values = sums.data() + row * sums_in_row;
        if (conv.bias || conv.relu) add_bias_and_relu(values, width, bias.data(), filters, conv.relu);
        narrow(team.simd, values, conv.output + (band.first_output() + row * width) * filters, width * filters);
      }
    }
  });
}

/// Adds these bands' terms of the weight's gradient to `panels`, which is laid out as in `pack_filters`.
void add_filter_gradients(Simd simd, const Convolution& conv, Range jobs, float* panels) {
  const std::int64_t width = conv.images.width.places;
  const std::int64_t run = conv.images.width.size * conv.images.channels;
  PaddedBand band(simd, conv.images, conv.input);
  std::vector<std::int64_t> row_starts(PaddedBand::max_rows(conv.images));
  for (std::int64_t row = 0; row < std::ssize(row_starts); ++row) row_starts[row] = row * band.row_size();
  Floats upstream(std::ssize(row_starts) * width * filters_in_panel);
  constexpr std::int64_t pixels_in_l1 = 128;
  for (std::int64_t job = jobs.begin; job < jobs.end(); ++job) {
    band.load(job);
    for (std::int64_t first = 0; first < conv.filters; first += filters_in_panel) {
      widen_rows(simd, conv.output + (band.first_output() * conv.filters + first), conv.filters, upstream.data(),
                 filters_in_panel, band.rows() * width, filters_in_panel);
      for_each_piece({0, band.rows()}, divide_up(pixels_in_l1, width), [&](Range rows) {
        float* out = panels + first * conv.images.taps() * conv.images.channels;
        for (const std::int64_t start : band.window_rows()) {
          multiply(simd, {.rows = run,
                          .columns = filters_in_panel,
                          .depth = width,
                          .a = {band.data() + start, 1, conv.images.channels},
                          .b = upstream.data() + rows.begin * width * filters_in_panel,
                          .out = std::exchange(out, out + run * filters_in_panel),
                          .out_stride = filters_in_panel,
                          .accumulates = true,
                          .segments = std::span(row_starts).subspan(rows.begin, rows.size)});
        }
      });
    }
  }
}

void write_filter_gradient(const Team& team, const Convolution& conv) {
  const std::int64_t jobs = PaddedBand::count(conv.images);
  const std::int64_t parts = std::min<std::int64_t>(team.threads, jobs);
  const std::int64_t size = conv.weight_size();
  const std::int64_t depth = size / conv.filters;
  Floats terms(parts * size);
  team.parallel_for(parts, conv.images.batch * conv.images.out_pixels() * depth / parts, [&](Range own) {
    for (std::int64_t part = own.begin; part < own.end(); ++part)
      add_filter_gradients(team.simd, conv, even_part({0, jobs}, parts, part), terms.data() + part * size);
  });
  const std::int64_t panel_size = filters_in_panel * depth;
  team.parallel_for(conv.filters / filters_in_panel, parts * panel_size, [&](Range panels) {
    std::vector<float> buffer(conv.weight.type == DType::fp32 ? 0 : panel_size);
    for (std::int64_t start = panels.begin * panel_size; start < panels.end() * panel_size; start += panel_size) {
      float* sums = terms.data() + start;
      for (std::int64_t part = 1; part < parts; ++part) {
#pragma omp simd
        for (std::int64_t i = 0; i < panel_size; ++i) sums[i] += sums[part * size + i];
      }
      float* out = place_for(conv.weight + start, buffer.data());
      transpose_floats(team.simd, sums, filters_in_panel, out, depth, depth, filters_in_panel);
      write_floats(team.simd, out, conv.weight + start, panel_size);
    }
  });
}

}  // namespace

bool suits_direct_convolution(Simd simd, const Convolution& conv) {
  constexpr std::int64_t max_weights = 1 << 20;  // Each band reads them all.
  return simd == Simd::avx2 && conv.groups == 1 && conv.images.taps() > 1 && conv.weight_size() <= max_weights &&
         conv.images.channels % filters_in_panel == 0 && conv.filters % filters_in_panel == 0 &&
         conv.images.batch * conv.images.out_pixels() > 0 && std::ranges::all_of(conv.axes(), &WindowAxis::is_plain);
}

void convolve_directly(const Team& team, const Convolution& conv) {
  conv.pass == Convolution::Pass::weight_gradient ? write_filter_gradient(team, conv) : convolve_bands(team, conv);
}

}  // namespace ringfuse::cpu
