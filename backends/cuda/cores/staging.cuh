DEVICE void copy_async(void* to, const void* from, bool guard) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(from), "r"(guard ? 16 : 0)
               : "memory");
}
DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

template <bool Transposed>
DEVICE void load_matrices(u32 (&to)[4], const void* row) {
#define LOAD_MATRICES(order)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                        \
               : "r"(shared_address(row))                                                  \
               : "memory")
  if constexpr (Transposed)
    LOAD_MATRICES(".trans");
  else
    LOAD_MATRICES("");
}
