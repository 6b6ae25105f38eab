# It links with support/ alone.
pirogue_layer(pirogue_runtime FOLDERS runtime PUBLIC pirogue_support)
pirogue_layer(pirogue_executor FOLDERS . analysis passes PUBLIC pirogue_kernels)
