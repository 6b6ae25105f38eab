find_package(Boost REQUIRED CONFIG)

pirogue_layer(pirogue_executor FOLDERS . PUBLIC pirogue_kernels PRIVATE Boost::headers)
