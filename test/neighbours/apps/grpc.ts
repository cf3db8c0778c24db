// Not a program: the options of a gRPC service, for its server and its clients.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { Transport } from '@nestjs/microservices';

const PROTO = `
  syntax = "proto3";
  package shop;
  message Empty {}
  service Shop {
    rpc Echo (Empty) returns (Empty);
    rpc Busy (Empty) returns (Empty);
    rpc Limited (Empty) returns (Empty);
    rpc Watch (Empty) returns (stream Empty);
    rpc Upload (stream Empty) returns (Empty);
  }`;

export async function grpcOptions() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const url = `127.0.0.1:${probe.address().port}`;
  await once(probe.close(), 'close');
  const protoPath = `${process.argv[1]}.proto`;
  writeFileSync(protoPath, PROTO);
  const channelOptions = { 'grpc.enable_http_proxy': 0 };
  return { transport: Transport.GRPC, options: { url, package: 'shop', protoPath, channelOptions } };
}
