package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/tools/bench/compare/sockets"
	"github.com/weft-fabric/weft/tools/bench/trial"
)

// The driver runs itself for the Go contenders, so that each run has two fresh processes, as Weft's has.

func socketContender(name string) (trial.Contender, error) {
	switch contender(name) {
	case tcpConn:
		return sockets.TCP{}, nil
	case buffered:
		return sockets.TCP{Buffered: true}, nil
	case gRPC:
		return sockets.GRPC{}, nil
	}
	return nil, fmt.Errorf("unknown contender %q", name)
}

func newContendCommand() *cobra.Command {
	return &cobra.Command{
		Use: "contend CONTENDER PLAN", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := socketContender(args[0])
			if err != nil {
				return err
			}
			var plan trial.Plan
			if err := json.Unmarshal([]byte(args[1]), &plan); err != nil {
				return err
			}
			result, err := trial.InitiateChild(cmd.Context(), c, plan, []string{"serve", args[0]}, nil)
			if err != nil {
				return err
			}
			return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
		},
	}
}

func newServeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve CONTENDER", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := socketContender(args[0])
			if err != nil {
				return err
			}
			return trial.ListenAndServe(trial.WithParent(cmd.Context()), c, "127.0.0.1:0", cmd.OutOrStdout(), nil)
		},
	}
}
