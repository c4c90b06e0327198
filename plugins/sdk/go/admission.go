package berth

func admit(string) string { return `{"result":"error","message":"the plugin has no webhook"}` }
