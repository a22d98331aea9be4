// Probe prints, as C assertions, what the Go compiler made of the bindings.
package main

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/efadv"
	"github.com/weft-fabric/weft/sys/rdmacm"
	"github.com/weft-fabric/weft/sys/verbs"
)

func assert(format string, args ...any) {
	condition := fmt.Sprintf(format, args...)
	fmt.Printf("_Static_assert(%s, %q);\n", condition, condition)
}

func constant(name string, value any) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		assert("(long long)(%s) == %dLL && ((%[1]s) < 0) == (%[2]dLL < 0)", name, v.Int())
	case v.CanUint():
		assert("(unsigned long long)(%s) == %dULL && !((%[1]s) < 0)", name, v.Uint())
	default:
		assert("__builtin_strcmp(%s, %q) == 0", name, v.String())
	}
}

func scalar[T any](cType string) { describe(cType, reflect.TypeFor[T](), "==") }

func describe(cType string, t reflect.Type, relation string) {
	assert("sizeof(%s) %s %d", cType, relation, t.Size())
	switch kind := t.Kind(); {
	case kind >= reflect.Int && kind <= reflect.Int64:
		assert("(%s)-1 < 0", cType)
	case kind >= reflect.Uint16 && kind <= reflect.Uint64:
		assert("(%s)-1 > 0", cType)
	case kind == reflect.Pointer || kind == reflect.UnsafePointer || kind == reflect.Uintptr:
		assert("__builtin_classify_type((%s)0) == __builtin_classify_type((void *)0)", cType)
	}
}

type mirror struct {
	value reflect.Value
	cType string
	// origin is the member that offsets count from, if not the start.
	origin   string
	relation string
}

func record[T any](cType, origin string, mayBeShorter bool) mirror {
	// The room behind it is for a flexible array's first element.
	room := new(struct {
		value T
		_     [64]byte
	})
	m := mirror{reflect.ValueOf(&room.value), cType, origin, "=="}
	if mayBeShorter {
		m.relation = "<="
	}
	describe(cType, reflect.TypeFor[T](), m.relation)
	assert("_Alignof(%s) %s %d", cType, m.relation, reflect.TypeFor[T]().Align())
	return m
}

// find returns the offset and the type of a field, or of what a method points to.
func (m mirror) find(goName string) (offset int, t reflect.Type, flexible bool) {
	if field, ok := m.value.Type().Elem().FieldByName(goName); ok {
		return int(field.Offset), field.Type, false
	}
	method := m.value.MethodByName(goName)
	var args []reflect.Value
	if flexible = method.Type().NumIn() == 1; flexible {
		args = append(args, reflect.ValueOf(1))
	}
	result := method.Call(args)[0]
	return int(result.Pointer() - m.value.Pointer()), result.Type().Elem(), flexible
}

func (m mirror) member(cName, goName string) {
	offset, t, flexible := m.find(goName)
	if m.origin == "" {
		assert("offsetof(%s, %s) == %d", m.cType, cName, offset)
	} else {
		origin, _, _ := m.find(strings.ToUpper(m.origin[:1]) + m.origin[1:])
		assert("offsetof(%s, %s) - offsetof(%[1]s, %[3]s) == %d", m.cType, m.origin, cName, origin-offset)
	}
	if flexible {
		cName += "[0]"
	}
	relation := "=="
	if t.Kind() == reflect.Struct {
		relation = m.relation
	}
	describe(fmt.Sprintf("__typeof__(((%s *)0)->%s)", m.cType, cName), t, relation)
}

// system describes a hand-written mirror of the C library's, given C and Go names in turn.
func system[T any](cType string, names ...string) {
	m := record[T](cType, "", false)
	for i := 0; i < len(names); i += 2 {
		offset, _, _ := m.find(names[i+1])
		assert("offsetof(%s, %s) == %d", cType, names[i], offset)
	}
}

func main() {
	system[sys.PthreadMutex]("pthread_mutex_t")
	system[sys.PthreadCond]("pthread_cond_t")
	system[sys.Iovec]("struct iovec", "iov_base", "Base", "iov_len", "Len")
	system[sys.Pollfd]("struct pollfd", "fd", "Fd", "events", "Events", "revents", "Revents")
	system[sys.Timespec]("struct timespec", "tv_sec", "Sec", "tv_nsec", "Nsec")
	system[sys.Timeval]("struct timeval", "tv_sec", "Sec", "tv_usec", "Usec")
	system[sys.Sockaddr]("struct sockaddr", "sa_family", "Family", "sa_data", "Data")
	system[sys.SockaddrIn]("struct sockaddr_in", "sin_port", "Port", "sin_addr", "Addr")
	system[sys.SockaddrIn6]("struct sockaddr_in6", "sin6_port", "Port", "sin6_flowinfo", "Flowinfo", "sin6_addr", "Addr", "sin6_scope_id", "ScopeID")
	system[sys.SockaddrStorage]("struct sockaddr_storage", "ss_family", "Family")

	// The test's calls go here.
}
