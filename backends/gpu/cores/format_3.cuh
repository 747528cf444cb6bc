// What the source in a kernel folder of format 3 calls Hopper's instructions.
#define own_rank cluster_rank
#define is_elected elect_one
#define start_signal mbarrier_init
#define publish_signals publish_mbarriers
#define signal_block mbarrier_arrive
#define expect_bytes mbarrier_expect_tx
#define await_signal mbarrier_wait
#define prefetch_map prefetch_tensor_map
#define fetch_box tma_load
#define give_registers setmaxnreg_dec
#define take_registers setmaxnreg_inc
#define pin_register fence_operand
#define begin_products wgmma_fence
#define commit_products wgmma_commit
#define await_products wgmma_wait
