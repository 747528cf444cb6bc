#include "kernel/backend.h"

#include <algorithm>
#include <new>
#include <utility>

#include "support/stopwatch.h"

namespace fusible::kernel {

Device::Memory HostDevice::allocate(std::size_t bytes) const {
  constexpr std::align_val_t alignment{64};
  return {::operator new(bytes, alignment), [](void* memory) { ::operator delete(memory, alignment); }};
}

void HostDevice::upload(void* to, std::span<const std::byte> from) const {
  copy(to, from.data(), from.size(), nullptr);
}

void HostDevice::download(std::span<std::byte> to, const void* from) const {
  copy(to.data(), from, to.size(), nullptr);
}

void HostDevice::copy(void* to, const void* from, std::size_t bytes, void* /*stream*/) const {
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

std::function<double()> HostDevice::timer(Work work) const {
  return [work = std::move(work)] {
    const Stopwatch stopwatch;
    work(nullptr);
    return stopwatch.seconds();
  };
}

}  // namespace fusible::kernel
