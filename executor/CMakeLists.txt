pirogue_layer(pirogue_executor FOLDERS . analysis passes PUBLIC pirogue_dialects)
