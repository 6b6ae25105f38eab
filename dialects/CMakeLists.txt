pirogue_layer(pirogue_dialects FOLDERS * */transforms PUBLIC pirogue_pir)
