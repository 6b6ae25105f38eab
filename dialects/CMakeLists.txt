pirogue_layer(pirogue_dialects FOLDERS * */transforms paddle/ops paddle/export PUBLIC pirogue_core)
