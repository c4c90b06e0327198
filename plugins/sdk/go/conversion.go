package berth

func convert(string) string { return `{"error":"the plugin has no conversion"}` }
