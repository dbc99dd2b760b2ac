// The three programs in Go, with a goroutine for each connection. README.md describes them.
package main

import (
	"bytes"
	"fmt"
	"log"
	"net"
	"os"
	"runtime"
	"strconv"
)

const (
	threads        = 4
	largestRequest = 16 << 10
	page           = 4096
)

// parse gives the path and the body, once the request is whole.
func parse(request []byte) (path string, body []byte, isWhole bool) {
	head, body, hasHead := bytes.Cut(request, []byte("\r\n\r\n"))
	length, words := 0, bytes.SplitN(head, []byte(" "), 3)
	for _, line := range bytes.Split(head, []byte("\r\n")) {
		if name, value, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(name, []byte("content-length")) {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
		}
	}
	if !hasHead || len(words) < 3 || len(body) < length {
		return "", nil, false
	}
	return string(words[1]), body, true
}

func svg(csv []byte) []byte {
	reply, command := []byte(`<svg><path d="`), "M"
	for _, line := range bytes.Fields(csv) {
		x, y, _ := bytes.Cut(line, []byte(","))
		reply = append(append(append(append(reply, command...), x...), ' '), y...)
		command = " L"
	}
	return append(reply, "\"/></svg>\n"...)
}

func allocations(sizes []byte) []byte {
	pages := 0
	for _, line := range bytes.Fields(sizes) {
		size, _ := strconv.ParseUint(string(line), 10, 30)
		array := make([]byte, size)
		for at := 0; at < len(array); at += page {
			array[at]++
			pages += int(array[at])
		}
	}
	return fmt.Appendf(nil, "%d\n", pages)
}

func serve(connection net.Conn) {
	defer connection.Close()
	request := make([]byte, largestRequest)
	for length := 0; ; {
		more, err := connection.Read(request[length:])
		if length += more; err != nil || more == 0 {
			return
		}
		path, body, isWhole := parse(request[:length])
		if !isWhole {
			continue
		}
		reply := []byte("Hello from a static file.\n")
		switch path {
		case "/csv":
			reply = svg(body)
		case "/allocations":
			reply = allocations(body)
		}
		fmt.Fprintf(connection, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(reply), reply)
		return
	}
}

func main() {
	runtime.GOMAXPROCS(threads)
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for {
		if connection, err := listener.Accept(); err == nil {
			go serve(connection)
		}
	}
}
