import { Injectable } from '@nestjs/common';
import { Once } from 'nestjs-redisson';
import {
  type Order,
  OrderRepository,
} from '../shop/order.repository.js';
import type { Payment } from './payment.js';

/**
 * A duplicate waits for the first run, on any replica, and gets its
 * result.
 */
@Injectable()
export class WebhookOnceService {
  constructor(private readonly orders: OrderRepository) {}

  @Once('payment:#{0.id}', { ttl: '3d' })
  onPaid(payment: Payment): Promise<Order> {
    return this.orders.add(payment.productId);
  }
}
