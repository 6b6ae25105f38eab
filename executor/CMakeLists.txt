find_package(Boost REQUIRED CONFIG)

pirogue_layer(pirogue_executor FOLDERS . analysis passes runtime PUBLIC pirogue_kernels PRIVATE Boost::headers)
