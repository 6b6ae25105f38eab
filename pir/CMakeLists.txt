pirogue_layer(pirogue_pir FOLDERS . PUBLIC pirogue_support)
