package berth

import (
	"flag"
	"fmt"
	"go/format"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write the bindings anew from wit/plugin.wit")

// forms gives each WIT result its type in abi_wasip1.go, and the Go type that this is lifted to.
var forms = map[string][2]string{
	"json":                        {"plain[abiText, []byte]", "[]byte"},
	"result<_, error>":            {"outcome[abiUnit, struct{}]", "struct{}"},
	"result<json, error>":         {"outcome[abiText, []byte]", "[]byte"},
	"result<option<json>, error>": {"outcome[abiOption, []byte]", "[]byte"},
	"result<page, error>":         {"outcome[abiPage, page]", "page"},
	"result<message, error>":      {"outcome[abiMessage, message]", "message"},
}

// unbound are served by Go's own runtime, or called by hand.
var unbound = []string{"fail", "now", "random", "error-details"}

func exported(name string) (text string) {
	for word := range strings.SplitSeq(strings.Replace(name, "api", "API", 1), "-") {
		text += strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Replace(text, "Http", "HTTP", 1)
}

// bind gives a function's binding in a module, and its stand-in in a native build.
func bind(t *testing.T, module, function, parameters, result string) (wasm, native string) {
	name := exported(regexp.MustCompile(`/(\w+)@`).FindStringSubmatch(module)[1] + "-" + function)
	var declared, flat, arguments []string
	for _, match := range regexp.MustCompile(`(\w+): (\w+)`).FindAllStringSubmatch(parameters, -1) {
		if parameter := match[1]; match[2] == "message" {
			declared, flat = append(declared, parameter+" message"), append(flat, "head, body string")
			arguments = append(arguments, fmt.Sprintf("valid(%s.head), unchecked(%[1]s.body)", parameter))
		} else {
			declared, flat = append(declared, parameter+" string"), append(flat, parameter+" string")
			arguments = append(arguments, "valid("+parameter+")")
		}
	}
	signature := fmt.Sprintf("func host%s(%s)", name, strings.Join(declared, ", "))
	call, unlinked := "import"+name+"(%s)", ""
	if result != "" {
		form, known := forms[result]
		if !known {
			t.Fatalf("add %s to the forms", result)
		}
		signature += fmt.Sprintf(" (_ %s, err error)", form[1])
		flat, arguments = append(flat, "reply unsafe.Pointer"), append(arguments, "reply")
		call, unlinked = "return "+form[0]+"(func(reply unsafe.Pointer) { "+call+" })", "err = errNoHost; return"
	}
	wasm = fmt.Sprintf("%s {\n"+call+"\n}\n\n", signature, strings.Join(arguments, ", "))
	wasm += fmt.Sprintf("//go:wasmimport %s %s\nfunc import%s(%s)\n\n", module, function, name, strings.Join(flat, ", "))
	return wasm, fmt.Sprintf("%s { %s }\n", signature, unlinked)
}

func TestTheBindingsAreThoseOfTheInterface(t *testing.T) {
	wit, err := os.ReadFile("wit/plugin.wit")
	if err != nil {
		t.Fatal(err)
	}
	const head = "// Code generated from wit/plugin.wit by `go test bindings_test.go -update`. DO NOT EDIT.\n\n"
	wasm, native := head+"package berth\n\nimport \"unsafe\"\n\n", head+"//go:build !wasip1\n\npackage berth\n\n"
	find := func(pattern, text string) [][]string {
		return regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
	}
	version := find(`package berth:plugin(@\S+);`, string(wit))[0][1]
	for _, imported := range find(`import (\w+);`, string(wit)) {
		body := find(`(?s)interface `+imported[1]+` \{(.*?)\n\}`, string(wit))[0][1]
		for _, function := range find(`([a-z-]+): func\((.*)\)(?: -> (.*))?;`, body) {
			if !slices.Contains(unbound, function[1]) {
				a, b := bind(t, "berth:plugin/"+imported[1]+version, function[1], function[2], function[3])
				wasm, native = wasm+a, native+b
			}
		}
	}
	for file, source := range map[string]string{"bindings_wasip1.go": wasm, "bindings_native.go": native} {
		wanted, err := format.Source([]byte(source))
		if err == nil && *update {
			err = os.WriteFile(file, wanted, 0o644)
		}
		if found, _ := os.ReadFile(file); err != nil || string(found) != string(wanted) {
			t.Errorf("%s is not what wit/plugin.wit gives (%v); run `go test bindings_test.go -update`", file, err)
		}
	}
}
