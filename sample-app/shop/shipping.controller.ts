import { Controller, Get } from '@nestjs/common';
import { RateLimited } from 'nestjs-redisson';

export const CARRIER = { key: 'carrier', rate: 5, per: '10s' } as const;

@Controller('shipping-quote')
export class ShippingController {
  /** Stands for a call to a carrier that allows the whole shop five calls in any ten seconds. */
  @Get()
  @RateLimited(CARRIER.rate, { key: CARRIER.key, per: CARRIER.per, waitTime: 0 })
  async quote(): Promise<{ price: number }> {
    return { price: 4 };
  }
}
