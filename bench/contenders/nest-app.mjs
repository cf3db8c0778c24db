/** Starts a Nest application whose one provider has a method under `decorator`, and locks by calling it. */
export async function openDecorated({ NestFactory, module, decorator }) {
  class Service {
    async run(name, body) {
      return body(name);
    }
  }
  const method = Reflect.decorate(
    [decorator, Reflect.metadata('design:returntype', Promise)],
    Service.prototype,
    'run',
    Object.getOwnPropertyDescriptor(Service.prototype, 'run'),
  );
  Object.defineProperty(Service.prototype, 'run', method);

  const app = await NestFactory.createApplicationContext(
    { module: class BenchModule {}, imports: [module], providers: [Service] },
    { logger: ['error'] },
  );
  const service = app.get(Service);
  return { withLock: (name, body) => service.run(name, body) };
}
